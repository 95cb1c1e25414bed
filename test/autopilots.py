"""One simulated flight, as each autopilot and each ROS convention would record it.

The flight is stated in aviation's terms: north, east and down, with yaw, pitch and roll. No
conversion of the package's is used, and the types have their makers' fields.
"""

import functools

import cv2
import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

START = 1_800_000_000 * 10**9
HOME, METRES_PER_DEGREE = (45.0, 7.0), (111_131.8, 78_846.8)
SIZE, HFOV = (640, 480), 60
FOCAL = SIZE[0] / 2 / np.tan(np.radians(HFOV / 2))
SWAP = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]])  # between NED and ENU
FLIP = np.diag([1, -1, -1])  # between FRD and FLU
OPTICAL = np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]])  # from right, down and ahead to FRD
LOCK, VEHICLE, EARTH = 16, 32, 64

_STAMPS, _RATES = "uint64 timestamp, uint64 timestamp_sample", "float32[3] angular_velocity"
_PLACE = f"{_STAMPS}, float64 lat, float64 lon, float32 alt, float32 alt_ellipsoid"
_COUNTERS = "uint8 lat_lon_reset_counter, uint8 alt_reset_counter"
_TAIL = "float32 eph, float32 epv, float32 terrain_alt, bool terrain_alt_valid, bool dead_reckoning"
_TARGET = "uint8 target_system, uint8 target_component"
_GIMBAL = (
    f"uint64 timestamp, {_TARGET}, uint16 device_flags, float32[4] q, {_RATES}, "
    "uint32 failure_flags"
)
PX4_1_14 = {
    "VehicleOdometry": f"{_STAMPS}, uint8 pose_frame, float32[3] position, float32[4] q, "
    f"uint8 velocity_frame, float32[3] velocity, {_RATES}, float32[3] position_variance, "
    "float32[3] orientation_variance, float32[3] velocity_variance, uint8 reset_counter, "
    "int8 quality",
    "VehicleGlobalPosition": f"{_PLACE}, float32 delta_alt, {_COUNTERS}, {_TAIL}",
    "GimbalDeviceAttitudeStatus": f"{_GIMBAL}, bool received_from_mavlink",
}
PX4_1_16 = PX4_1_14 | {
    "VehicleGlobalPosition": f"{_PLACE}, bool lat_lon_valid, bool alt_valid, float32 delta_alt, "
    f"float32 delta_terrain, {_COUNTERS}, uint8 terrain_reset_counter, {_TAIL}",
    "GimbalDeviceAttitudeStatus": f"{_GIMBAL}, float32 delta_yaw, float32 delta_yaw_velocity, "
    "uint8 gimbal_device_id, bool received_from_mavlink",
}
MAVROS_GIMBAL = "mavros_msgs/msg/GimbalDeviceAttitudeStatus"
OTHER_TYPES = {
    MAVROS_GIMBAL: f"std_msgs/Header header, {_TARGET}, uint16 flags, geometry_msgs/Quaternion q, "
    "float32 angular_velocity_x, float32 angular_velocity_y, float32 angular_velocity_z, "
    "uint32 failure_flags",
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": "std_msgs/Header header, int32 width, "
    "int32 height, string encoding, uint64 pts, uint8 flags, bool is_bigendian, uint8[] data",
    "foxglove_msgs/msg/CompressedVideo": "builtin_interfaces/Time timestamp, string frame_id, "
    "uint8[] data, string format",
}


@functools.cache
def store_with(**px4):
    store = get_typestore(Stores.ROS2_JAZZY)
    for kind, fields in (OTHER_TYPES | {f"px4_msgs/msg/{name}": px4[name] for name in px4}).items():
        store.register(get_types_from_msg(fields.replace(", ", "\n"), kind))
    return store


def attitude(yaw, pitch, roll=0):
    return Rotation.from_euler("ZYX", (yaw, pitch, roll), degrees=True)


class Flight:
    """It weaves, pitches and rolls, while its stabilised gimbal pans and tilts."""

    def position(self, t):
        return np.array([8 * t, 20 * np.sin(0.4 * t), -60 - 3 * np.sin(0.5 * t)])

    def body(self, t):
        return 150 + 50 * np.sin(0.6 * t), -10 + 8 * np.sin(1.3 * t), 12 * np.sin(0.9 * t)

    def gimbal(self, t):
        """Its pan from the heading, and its tilt from the horizon."""
        return 30 * np.sin(0.8 * t + 1), -62 + 10 * np.sin(1.1 * t)

    def camera(self, t):
        pan, tilt = self.gimbal(t)
        return attitude(self.body(t)[0] + pan, tilt).as_matrix() @ OPTICAL

    def pixels(self, t, places):
        """Of places east, north and up."""
        seen = (places @ SWAP - self.position(t)) @ self.camera(t)
        return FOCAL * seen[:, :2] / seen[:, 2:] + np.divide(SIZE, 2)

    def on_ground(self, t, pixels):
        rays = np.c_[np.subtract(pixels, np.divide(SIZE, 2)) / FOCAL, np.ones(len(pixels))]
        rays, start = rays @ self.camera(t).T, self.position(t)
        return (start - rays * start[2] / rays[:, 2:]) @ SWAP

    def picture(self, t, ground):
        """`ground` is a picture that repeats, at 8 pixels a metre."""
        corners = np.float32([(0, 0), (1, 0), (1, 1), (0, 1)]) * np.float32(SIZE)
        places = self.on_ground(t, corners)[:, :2] * (8, -8)
        warp = cv2.getPerspectiveTransform(corners - 0.5, np.float32(places))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(ground, warp, SIZE, flags=flags, borderMode=cv2.BORDER_WRAP)


class Recorder:
    def __init__(self, flight, px4=PX4_1_16, flags=lambda t: VEHICLE):
        self.flight, self.flags, self.rows = flight, flags, []
        self.store = store_with(**px4)

    def make(self, kind, **values):
        """The other fields are zero."""
        kind, fields = kind if "/msg/" in kind else kind.replace("/", "/msg/"), {}
        for name, (node, detail) in self.store.fielddefs[kind][1]:
            if name in values:
                fields[name] = values[name]
            elif node.name == "NAME":
                fields[name] = self.make(detail)
            elif node.name == "BASE":
                fields[name] = "" if detail[0] == "string" else 0
            else:
                fields[name] = np.zeros(detail[1], detail[0][1][0])
        return self.store.types[kind](**fields)

    def time(self, t):
        sec, nanosec = divmod(START + round(t * 1e9), 10**9)
        return self.make("builtin_interfaces/Time", sec=sec, nanosec=nanosec)

    def header(self, t, frame):
        return self.make("std_msgs/Header", stamp=self.time(t), frame_id=frame)

    def add(self, t, topic, kind, frame="", stamp=None, **values):
        header = self.header(t if stamp is None else stamp, frame)
        self.rows.append((START + round(t * 1e9), topic, self.make(kind, header=header, **values)))

    def xyzw(self, kind, values):
        return self.make(f"geometry_msgs/{kind}", **dict(zip("xyzw", values, strict=False)))

    def pose(self, position, matrix):
        turn = self.xyzw("Quaternion", Rotation.from_matrix(matrix).as_quat())
        return self.make(
            "geometry_msgs/Pose", position=self.xyzw("Point", position), orientation=turn
        )

    def enu(self, t):
        body = attitude(*self.flight.body(t)).as_matrix()
        return SWAP @ self.flight.position(t), SWAP @ body @ FLIP

    def coordinates(self, t):
        return HOME + self.flight.position(t)[:2] / METRES_PER_DEGREE

    def fix(self, t, topic):
        latitude, longitude = self.coordinates(t)
        self.add(t, topic, "sensor_msgs/NavSatFix", latitude=latitude, longitude=longitude)

    def gimbal_quaternion(self, t):
        pan, tilt = self.flight.gimbal(t)
        from_north = self.flags(t) in (LOCK, EARTH, EARTH | LOCK)
        return attitude(pan + from_north * self.flight.body(t)[0], tilt).as_quat()

    def mavlink_gimbal(self, t):
        q = self.xyzw("Quaternion", self.gimbal_quaternion(t))
        topic = "/mavros/gimbal_control/device/attitude_status"
        self.add(t, topic, MAVROS_GIMBAL, flags=self.flags(t) | 4 | 8, q=q)

    def mavros(self, t):
        pose = self.pose(*self.enu(t))
        self.add(t, "/mavros/local_position/pose", "geometry_msgs/PoseStamped", "map", pose=pose)
        self.fix(t, "/mavros/global_position/global")
        self.mavlink_gimbal(t)

    def ardupilot(self, t):
        pose = self.pose(*self.enu(t))
        self.add(t, "/ap/pose/filtered", "geometry_msgs/PoseStamped", "base_link", pose=pose)
        self.fix(t, "/ap/navsat/navsat0")
        self.mavlink_gimbal(t)

    def odometry(self, t, frame="odom", child="base_link", pose=None):
        pose = self.make("geometry_msgs/PoseWithCovariance", pose=self.pose(*pose or self.enu(t)))
        self.add(t, "/odom", "nav_msgs/Odometry", frame, child_frame_id=child, pose=pose)
        self.fix(t, "/gps/fix")
        self.mavlink_gimbal(t)

    def odometry_ned(self, t):
        pose = self.flight.position(t), attitude(*self.flight.body(t)).as_matrix()
        self.odometry(t, "odom_ned", "base_link_frd", pose)

    def px4(self, t, suffix="", **changes):
        def add(topic, kind, **values):
            micros = START // 1000 + round(t * 1e6)
            times = {
                "timestamp": micros + 9000 * ("Gimbal" not in kind),
                "timestamp_sample": micros,
            }
            self.add(t, f"/fmu/out/{topic}", f"px4_msgs/{kind}", **times | values)

        def w_first(quaternion):
            return np.roll(quaternion, 1).astype("f4")

        q, position = attitude(*self.flight.body(t)).as_quat(), self.flight.position(t).astype("f4")
        values = {"pose_frame": 1, "position": position, "q": w_first(q), **changes}
        add(f"vehicle_odometry{suffix}", "VehicleOdometry", **values)
        lat, lon = self.coordinates(t)
        add("vehicle_global_position", "VehicleGlobalPosition", lat=lat, lon=lon, lat_lon_valid=1)
        values = {"q": w_first(self.gimbal_quaternion(t)), "device_flags": self.flags(t) | 4 | 8}
        add("gimbal_device_attitude_status", "GimbalDeviceAttitudeStatus", **values)

    def transforms(self, t, topic, *links):
        stamped = []
        for parent, child, position, matrix in links:
            move = self.make(
                "geometry_msgs/Transform",
                translation=self.xyzw("Vector3", position),
                rotation=self.pose(position, matrix).orientation,
            )
            fields = {"header": self.header(t, parent), "child_frame_id": child, "transform": move}
            stamped.append(self.make("geometry_msgs/TransformStamped", **fields))
        self.add(t, topic, "tf2_msgs/TFMessage", transforms=stamped)

    def tf(self, t):
        """The map is turned and shifted from odom, and has the globe's frame above it."""
        (position, body), drift = self.enu(t), attitude(40, 0).as_matrix()
        if not any(topic == "/tf_static" for _, topic, _ in self.rows):
            self.transforms(t, "/tf_static", ("earth", "map", (4e6, 5e5, 4e6), SWAP))
            self.transforms(t, "/tf_static", ("gimbal", "optical", (-1, 0, 0), FLIP @ OPTICAL))
        gimbal = body.T @ SWAP @ self.flight.camera(t) @ OPTICAL.T @ FLIP
        self.transforms(t, "/tf", ("base_link", "gimbal", gimbal[:, 0], gimbal))
        self.transforms(
            t,
            "/tf",
            ("map", "odom", (5, 6, 7), drift),
            ("odom", "base_link", drift.T @ (position - (5, 6, 7)), drift.T @ body),
        )
        self.fix(t, "/gps/fix")

    def image(self, t, pixels=None, stamp=None):
        pixels = np.zeros((*SIZE[::-1], 1), np.uint8) if pixels is None else pixels
        fields = {"format": "jpeg", "data": cv2.imencode(".jpg", pixels)[1].ravel()}
        self.add(t, "/camera/compressed", "sensor_msgs/CompressedImage", "optical", stamp, **fields)

    def save(self, path):
        with Writer(path, version=9, storage_plugin=StoragePlugin.MCAP) as writer:
            connections = {}
            for time, topic, message in sorted(self.rows, key=lambda row: row[0]):
                kind = message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, kind, typestore=self.store)
                writer.write(connections[topic], time, self.store.serialize_cdr(message, kind))
        return path
