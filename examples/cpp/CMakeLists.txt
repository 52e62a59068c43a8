cmake_minimum_required(VERSION 3.10)
project(train CXX)

find_package(mxnet 1.9 REQUIRED)

add_executable(train train.cc)
target_compile_features(train PRIVATE cxx_std_17)
target_link_libraries(train PRIVATE mxnet::mxnet)
