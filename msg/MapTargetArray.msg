# The map of targets, or what has changed in it.

std_msgs/Header header  # the latest image's stamp, and the frame of the vehicle's pose
MapTarget[] targets
string[] removed_ids    # tentative targets that came to nothing, or proved to be old ones

# How many targets of each class the whole map has, without the tentative ones.
string[] classes
uint32[] counts
