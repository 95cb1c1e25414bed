# One detected object's place on the ground. Every number that is not known is NaN.

uint8 LOCATED=0
uint8 UNCALIBRATED=1   # no usable CameraInfo for this image or this pixel
uint8 STALE_POSE=2     # no pose on both sides of the image's stamp
uint8 STALE_GIMBAL=3
uint8 ABOVE_HORIZON=4  # or too near it to tell
uint8 BELOW_GROUND=5   # the camera is not above the ground
uint8 NO_FIX=6         # position and covariance are known, but not latitude and longitude
uint8 OFF_TERRAIN=7    # the ray or the take-off point is outside the terrain, or no fix places it
uint8 TERRAIN_VOID=8   # the terrain has no height there

uint8 status
string id              # the track's, or empty without tracking
string class_id        # the class name
float64 score

geometry_msgs/Point position  # in the array's frame, in metres
float64[9] covariance         # of x, y and z, row by row, in square metres
float64 latitude              # WGS 84, in degrees
float64 longitude
