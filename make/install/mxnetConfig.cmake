# find_package(mxnet) defines the target mxnet::mxnet.

if(NOT TARGET mxnet::mxnet)
  get_filename_component(_mxnet_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(mxnet::mxnet SHARED IMPORTED)
  set_target_properties(mxnet::mxnet PROPERTIES
    IMPORTED_LOCATION "${_mxnet_prefix}/lib/libmxnet.so"
    IMPORTED_SONAME libmxnet.so
    INTERFACE_INCLUDE_DIRECTORIES "${_mxnet_prefix}/include")
  unset(_mxnet_prefix)
endif()
