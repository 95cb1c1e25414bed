"""The node's names. All are relative, so that namespaces and remapping work."""

NODE_NAME = "detector"
IMAGE_TOPIC, DETECTIONS_TOPIC = "camera/image_raw", "detections"
TIMINGS_TOPIC, PREVIEW_TOPIC = "~/timings", "~/preview"
LABELS_TOPIC, VISION_INFO_TOPIC = "label_info", "vision_info"
TRUTH_TOPIC, IGNORED_SUBTOPIC = "truth", "ignored"  # in the bags that `make-bag` writes
