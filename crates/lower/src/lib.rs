//! Internal to warpsmith: lowering of PTX to the IR.
