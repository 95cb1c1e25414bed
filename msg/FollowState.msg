# What is known of the object that was chosen to be followed.

uint8 IDLE=0      # none is chosen
uint8 TRACKING=1  # it is in this frame
uint8 COASTING=2  # it is hidden, so its bearing and position are predicted
uint8 LOST=3      # nothing is published of it, until the map recognises it again

std_msgs/Header header  # the image's, unchanged
uint8 state
string id
float64 unseen_seconds
