//! The faults that the interpreter finds in a kernel, and the places that it gives for them.

use warpsmith_interp::{Device, Error, ErrorKind, Launch, Options};

/// The line on which `body` starts.
const BODY_LINE: u32 = 5;

/// Runs 64 threads on a buffer of 64 words. `%t` is the thread, and `%a` the address of its word.
fn run(body: &str) -> Result<Vec<u8>, Error> {
    let source = format!(
        ".version 8.6 .target sm_90 .address_size 64
         .shared .align 4 .b8 cells[16]; .shared .b64 pair; .visible .entry k(.param .u64 out) {{
         .reg .b32 %t, %r; .reg .b64 %a; .reg .pred %p; mov.u32 %t, %tid.x;
         ld.param.u64 %a, [out]; mad.wide.u32 %a, %t, 4, %a;
         {body} }}"
    );
    let options = Options { instruction_limit: 1_000_000, refuse_unwritten: true };
    let mut device = Device::load(source.as_bytes(), options)?;
    let out = device.allocate(&[0; 256])?;
    let args = &[out.to_le_bytes().to_vec()];
    let (grid, block) = ([1; 3], [64, 1, 1]);
    device.launch(&Launch {
        kernel: "k",
        grid,
        block,
        cluster: None,
        dynamic_shared_bytes: 0,
        args,
    })?;
    Ok(device.memory(out, 256)?.to_vec())
}

#[test]
fn faults_name_their_thread_and_line() {
    use ErrorKind::*;
    for (body, kind, thread, words) in [
        ("st.global.u32 [%a+4], 1;", Memory, 63, "offset 256 of a .global object of 256"),
        ("ld.global.v2.u32 {%r, %t}, [%a];", Memory, 1, "misaligned: 8 bytes"),
        ("st.shared.u32 [cells+16], 1;", Memory, 0, "offset 16 of a .shared object of 16"),
        ("ld.local.u32 %r, [%a];", Memory, 0, "not an address in .local memory"),
        ("ld.shared.u32 %r, [cells];", Undefined, 0, "never written"),
        ("setp.ne.u32 %p, %t, 9; @%p mov.u32 %r, 1; add.u32 %r, %r, 1;", Undefined, 9, "never"),
        ("bar.warp.sync 0xffff;", Undefined, 16, "not in its own mask"),
        ("shr.u32 %r, %t, 5; bar.sync %r;", Deadlock, 0, "64 at `bar.sync` on line 5"),
        ("setp.eq.u32 %p, %t, 0; @%p bar.warp.sync 3; barrier.sync 0;", Deadlock, 0, "63 at"),
        ("setp.eq.u32 %p, %t, 40; L: @%p bra L;", Runaway, 40, "still running"),
        ("setp.eq.u32 %p, %t, 7; @%p trap;", Trap, 7, "trap"),
        (
            "mbarrier.init.shared.b64 [pair], 1; mbarrier.arrive.shared.b64 _, [pair], 2;",
            Undefined,
            0,
            "-1 arrivals",
        ),
        (
            "setp.eq.u32 %p, %t, 3; @%p exit; movmatrix.sync.aligned.m8n8.trans.b16 %r, %t;",
            Undefined,
            0,
            "all 32",
        ),
        ("mapa.shared::cluster.u32 %r, cells, 1;", Undefined, 0, "no block of rank 1"),
        ("mov.u32 %r, %total_smem_size;", Unsupported, 0, "lays out memory"),
    ] {
        let error = run(body).unwrap_err();
        let place = error.place.unwrap();
        assert_eq!((error.kind, place.thread[0], place.line), (kind, thread, BODY_LINE), "{body}");
        assert!(error.message.contains(words), "{body}: {error}");
    }
}

#[test]
fn invalid_ptx_is_refused_with_its_line() {
    let error = run("add.u32 %r, %missing, 1;").unwrap_err();
    assert_eq!(error.kind, ErrorKind::Launch);
    assert!(error.message.starts_with("line 5: "), "{error}");
}

#[test]
fn a_spinning_thread_lets_the_one_that_it_waits_for_run() {
    let body = "setp.eq.u32 %p, %t, 63; @%p st.volatile.global.u32 [%a], 1; @%p exit;
        L: ld.volatile.global.u32 %r, [%a+4]; setp.eq.u32 %p, %r, 0;
        setp.ge.and.u32 %p, %t, 60, %p; @%p bra L; add.u32 %r, %r, 1; st.global.u32 [%a], %r;";
    assert_eq!(run(body).unwrap()[240], 4);
}
