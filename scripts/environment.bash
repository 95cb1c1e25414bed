# Sourced by the other scripts. `enter_environment [EXTRA...]` sets up once, then sets the paths.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Prints the interpreter behind the first command that runs CODE in FOLDER. A version manager's
# shim depends on the working directory, and may stand for a Python that is not installed.
first_python() {
    local folder=$1 code=$2 command
    for command in "${@:3}"; do
        (cd "$folder" && "$command" -c "$code; import sys; print(sys.executable)") 2>/dev/null && return
    done
    return 1
}

# A system ROS's Python, else the one in .python-version, else python3.
choose_python() {
    local commands
    if [[ -n ${ROS_DISTRO:-} ]]; then
        mapfile -t commands < <(type -aP python3)
        first_python / 'import rclpy.impl.implementation_singleton' /usr/bin/python3 "${commands[@]}" && return
        echo "ROS 2 $ROS_DISTRO is sourced, but no python3 on the PATH can import its rclpy." >&2
    else
        mapfile -t commands < <(type -aP "python$(<"$root/.python-version")")
        first_python "$root" pass "${commands[@]}" || first_python / pass python3 && return
        echo "There is no python3 on the PATH. Install Python $(<"$root/.python-version")." >&2
    fi
    return 1
}

enter_environment() {
    local python folder
    python=$(choose_python)
    folder=$("$python" "$root/scripts/set_up.py" "$@")
    export VIRTUAL_ENV=$folder/venv PATH=$folder/venv/bin:$PATH
    if [[ -z ${ROS_DISTRO:-} ]]; then
        export AMENT_PREFIX_PATH=$VIRTUAL_ENV${AMENT_PREFIX_PATH:+:$AMENT_PREFIX_PATH}
        export CMAKE_PREFIX_PATH=$VIRTUAL_ENV${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
    fi
    if [[ -d $folder/install ]]; then
        source "$folder/install/local_setup.bash" >&2
    else # there is no ROS for this Python, and so no workspace
        PATH=$root/scripts/entry_points:$PATH
    fi
    # The checkout goes first, so that edits to code and models need no rebuild.
    export PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH}
}
