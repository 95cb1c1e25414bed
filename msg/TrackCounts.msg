# How many different objects of each class have been tracked so far.

std_msgs/Header header  # the latest image's
string[] classes
uint32[] counts
