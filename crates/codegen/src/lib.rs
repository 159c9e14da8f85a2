//! Internal to warpsmith: the optimising back end.
