//! Internal to warpsmith: the cubin file format.
