# The objects of one image, in the order of its Detection2DArray.

std_msgs/Header header  # the image's stamp, and the frame of the vehicle's pose
Target[] targets
