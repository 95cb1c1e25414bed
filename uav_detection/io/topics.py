"""The node's names. All are relative, so that namespaces and remapping work."""

NODE_NAME = "detector"
IMAGE_TOPIC, DETECTIONS_TOPIC = "camera/image_raw", "detections"
TIMINGS_TOPIC, PREVIEW_TOPIC, VIDEO_TOPIC = "~/timings", "~/preview", "~/video"
LABELS_TOPIC, VISION_INFO_TOPIC = "label_info", "vision_info"
TRUTH_TOPIC, IGNORED_SUBTOPIC = "truth", "ignored"  # in the bags that `make-bag` writes
TARGETS_TOPIC, MARKERS_TOPIC, COUNTS_TOPIC = "targets", "targets/markers", "track_counts"
MAP_TOPIC, FOLLOW_TOPIC = "target_map", "follow"  # each has topics under it
CAMERA_INFO_TOPIC = "camera/camera_info"


def camera_info_of(image_topic: str) -> str:
    """By ROS's convention, a calibration is published beside its images."""
    return f"{image_topic.removesuffix('/compressed').rpartition('/')[0]}/camera_info"
