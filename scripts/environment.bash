# Sourced by the other scripts. `enter_environment [EXTRA...]` sets up once, then sets the paths.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

enter_environment() {
    local folder
    folder=$(python3 "$root/scripts/set_up.py" "$@")
    export VIRTUAL_ENV=$folder/venv PATH=$folder/venv/bin:$PATH
    if [[ -z ${ROS_DISTRO:-} ]]; then
        export AMENT_PREFIX_PATH=$VIRTUAL_ENV${AMENT_PREFIX_PATH:+:$AMENT_PREFIX_PATH}
        export CMAKE_PREFIX_PATH=$VIRTUAL_ENV${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
    fi
    source "$folder/install/local_setup.bash" >&2
    # The checkout goes first, so that edits to code and models need no rebuild.
    export PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH}
}
