cmake_minimum_required(VERSION 3.16)
project(uav_detection)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB messages RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages} DEPENDENCIES geometry_msgs std_msgs)

# The messages already make a Python package of this name, so the source is installed into it.
# Its __init__.py stays: a link in its place would let a later build blank the source file.
ament_get_python_install_dir(python_dir)
file(GLOB modules CONFIGURE_DEPENDS ${PROJECT_NAME}/[a-z]*.py)
file(GLOB subpackages CONFIGURE_DEPENDS ${PROJECT_NAME}/*/__init__.py)
list(TRANSFORM subpackages REPLACE "/__init__.py$" "")
install(FILES ${modules} DESTINATION ${python_dir}/${PROJECT_NAME})
install(DIRECTORY ${subpackages} DESTINATION ${python_dir}/${PROJECT_NAME} PATTERN "*.pyc" EXCLUDE)

foreach(executable detector_node evaluator playback with_large_frames)
  install(PROGRAMS scripts/entry_points/${executable} DESTINATION lib/${PROJECT_NAME})
endforeach()
install(PROGRAMS scripts/entry_points/uav-detect DESTINATION bin)
install(DIRECTORY config launch models DESTINATION share/${PROJECT_NAME} PATTERN "*.pyc" EXCLUDE)

if(BUILD_TESTING)
  find_package(ament_cmake_pytest REQUIRED)
  ament_add_pytest_test(pytest test TIMEOUT 1800)
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
