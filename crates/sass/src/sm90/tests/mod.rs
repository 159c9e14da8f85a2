//! Tests of the table that need no outside tool. Those against NVIDIA's tools are in [`oracle`].

mod oracle;
mod samples;
