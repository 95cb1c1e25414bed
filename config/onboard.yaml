# On the drone: the fast model, and a preview that a radio link can carry.
/**:
  ros__parameters:
    model: fasterdet
    preview_rate: 1.0
    preview_width: 480
    inference_timeout: 10.0
