//! Internal to warpsmith: machine instructions, their encodings and their timing.
