//! An open CUDA device toolchain with a drop-in ptxas.
