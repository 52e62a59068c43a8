//! Orders operations by the variables that they read and write.
