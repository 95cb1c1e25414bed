# paper_baseline for UAVDT, whose 1024x540 frames fill only this much of the paper's input.
base: paper_baseline
input_height: 672
