//! Tests each tensor and asynchronous form in `tensor.txt`, in a small kernel of its own.
//!
//! Inputs are such that every sum is exact in any order, so all results are compared bit for bit.

mod compare;
mod data;
mod list;
mod product;
mod scene;

pub use compare::{Runner, check, compare};
pub use list::{TensorForm, tensor_forms};
