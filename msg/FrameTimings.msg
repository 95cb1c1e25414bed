# How long the detector node spent on one frame, in milliseconds of a steady clock.

std_msgs/Header header  # the image's header, unchanged

float32 decode_ms       # from the serialised message to BGR
float32 preprocess_ms   # resizing into the network's input
float32 inference_ms    # the network, with copies to and from a GPU
float32 postprocess_ms  # thresholds, suppression and tracking
float32 publish_ms      # filling and publishing the detections
float32 total_ms        # from receipt to the end of publishing, with the wait for its turn
