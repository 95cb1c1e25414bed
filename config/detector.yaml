# The detector node's parameters, as the launch file reads them without a preset or a params_file.
/**:
  ros__parameters:
    model: fasterdet          # a shipped model's name, or a model file's path
    backend: auto             # or a runtime such as tensorrt, openvino or onnxruntime
    conf: -1.0                # the lowest score to publish; -1 takes the model's own
    # class_conf: [pedestrian=0.3, people=0.3]  # these classes' thresholds, in place of conf
    # classes: [car, van]     # all, if left out
    # rename: [van=car, people=pedestrian]  # OLD=NEW merges classes, and OLD= drops one
    max_detections: 1000
    tiles: 0                  # the most for a frame; 1 is fastest, and 0 chooses by its size
    track: false
    # mount: 0,90,0           # roll, pitch and yaw; this or a gimbal turns ground positions on
    gimbal: none              # or mavlink, or what a plain orientation is relative to: body or map
    pose_source: auto         # or mavros, px4, ardupilot, odometry or tf, which needs no mount
    # map_frame: enu          # TF's east, north and up frame, if not map, world or odom
    hfov: 0.0                 # degrees, for a camera with no CameraInfo
    camera_delay: 0.0         # seconds from a picture's exposure to its stamp
    # terrain: N47E008.hgt    # or a GeoTIFF; without it, the ground is level
    ground_height: 0.0        # metres, in the pose's frame
    object_height: -1.0       # metres; -1 goes by the name of each class
    ground_sigma: 1.0         # standard deviations, in metres
    position_sigma: 1.0
    angle_sigma: 1.0          # degrees
    # video: rtsp://192.168.144.25:8554/main.264  # a stream, in place of the image topic
    video_frame_id: camera
    # map_file: ~/mission.sqlite  # keeps the map of targets through restarts
    # downlink: 10.0.0.2:14660    # where `uav-detect receive` listens
    downlink_kbps: 20.0
    # downlink_first: [pedestrian, people]
    max_rate: 0.0             # frames a second; 0 for no limit
    preview_rate: 2.0
    preview_width: 640
    input_timeout: 3.0        # seconds without a frame before that is an error
    inference_timeout: 60.0   # seconds on one frame before the node exits
    reliability: best_effort  # or reliable
    autostart: true           # false leaves the lifecycle to a manager
