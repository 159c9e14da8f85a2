//! Internal to warpsmith: the PTX front end.
