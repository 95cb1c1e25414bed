# On the ground: the larger model, on frames that come over a radio link with gaps.
# With this preset, the launch file reads camera/image_raw/compressed.
/**:
  ros__parameters:
    model: cascade
    preview_rate: 10.0
    preview_width: 1280
    input_timeout: 10.0
