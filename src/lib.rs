//! The C ABI of `libmxnet.so`.
