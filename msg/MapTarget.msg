# One object of the map, filtered over all of its sightings.

uint8 TENTATIVE=0  # not yet seen steadily, or it may be one that is already on the map
uint8 CONFIRMED=1  # in the latest frame
uint8 COASTING=2   # missed for a moment, and predicted
uint8 LOST=3       # out of sight, and kept where it was last seen

uint8 state
string id
string track_id    # the id of its latest detection, or empty
string class_id    # the class name with the highest sum of scores
float64 score      # the highest
uint32 sightings
builtin_interfaces/Time first_seen
builtin_interfaces/Time last_seen

geometry_msgs/Point position    # in the array's frame, in metres
float64[9] covariance           # of x, y and z, row by row, in square metres
geometry_msgs/Vector3 velocity  # in m/s. z is 0
float64 velocity_variance       # of x, and of y
float64 latitude                # WGS 84, in degrees, or NaN
float64 longitude
