//! Fatbins come back as they were written, and damaged ones give errors.

use warpsmith_fatbin::*;

const PACKINGS: [(Packing, Compression); 3] = [
    (Packing::Plain, Compression::Plain),
    (Packing::Lz4, Compression::Lz4),
    (Packing::Zstd { level: 3 }, Compression::Zstd),
];
/// Where the first entry claims its unpacked size.
const CLAIM: usize = 16 + 56;

fn cubin() -> Vec<u8> {
    let kernel = cubin::Kernel { name: "k".into(), code: vec![7; 256], ..Default::default() };
    cubin::write(&cubin::Module { kernels: vec![kernel], ..Default::default() }).unwrap()
}

fn input<'a>(kind: Kind, arch: &str, contents: &'a [u8]) -> Input<'a> {
    let arch = Arch::parse(arch).unwrap();
    Input { kind, arch, contents, name: b"12345678", options: b"-O1", is_debug: false }
}

fn fatbin(packing: Packing) -> Vec<u8> {
    let ptx = format!("// c\n.version 8.7\n.target sm_80\n{}", "\tret;  // c\n".repeat(50));
    let mut writer = Writer::default();
    writer.add(input(Kind::Cubin, "90a", &cubin()), packing).unwrap();
    writer.add(input(Kind::Ptx, "100f", ptx.as_bytes()), packing).unwrap();
    writer.finish()
}

fn contents(bytes: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    find(bytes)?.images().map(|image| Ok(image.contents()?.into_owned())).collect()
}

#[test]
fn images_come_back_in_each_packing() {
    let ptx = format!("\n.version 8.7\n.target sm_80\n{}", "ret; \n".repeat(50));
    for (packing, compression) in PACKINGS {
        let bytes = fatbin(packing);
        assert_eq!(contents(&bytes).unwrap(), [cubin(), ptx.clone().into_bytes()]);
        let binary = find(&bytes).unwrap();
        let [first, second] = binary.fatbins[0].images[..] else { panic!("{binary:?}") };
        assert_eq!((first.arch.to_string(), first.version), ("sm_90a".into(), (1, 8)));
        assert_eq!((second.arch.to_string(), second.version), ("sm_100f".into(), (8, 7)));
        assert_eq!((second.name, second.options), (&b"12345678"[..], &b"-O1"[..]));
        assert!(binary.images().all(|image| image.compression() == compression));
    }
}

#[test]
fn repacking_equals_packing_afresh() {
    let source = fatbin(Packing::Lz4);
    let copy = |packing| {
        let mut writer = Writer::default();
        find(&source).unwrap().images().for_each(|image| writer.copy(image, packing).unwrap());
        writer.finish()
    };
    assert_eq!(copy(None), source);
    for (packing, _) in PACKINGS {
        assert_eq!(copy(Some(packing)), fatbin(packing));
    }
}

#[test]
fn stripping_keeps_strings_lines_and_token_boundaries() {
    let text = b".version 8.0\n.file 1 \"a//b  \\\" /*c*/\"\n  mov/**/x, /* 1\n2 */ y; // z\n\0\0";
    let mut writer = Writer::default();
    writer.add(input(Kind::Ptx, "90", text), Packing::Plain).unwrap();
    let stripped = contents(&writer.finish()).unwrap().remove(0);
    assert_eq!(stripped, b".version 8.0\n.file 1 \"a//b  \\\" /*c*/\"\nmov x, \ny; \n");
}

#[test]
fn mislabelled_inputs_are_refused() {
    let cubin = cubin();
    for (input, why) in [
        (input(Kind::Cubin, "80", &cubin), "is for sm_90, not sm_80"),
        (input(Kind::Cubin, "90", b".version 8.0"), "not a cubin"),
        (input(Kind::Ptx, "90", &cubin), "not PTX"),
        (input(Kind::Ptx, "90", b".version 8.0\0ret;"), "NUL at offset 12"),
    ] {
        let message = Writer::default().add(input, Packing::Plain).unwrap_err().to_string();
        assert!(message.contains(why), "{message}");
    }
}

#[test]
fn false_sizes_are_named() {
    for (packing, _) in &PACKINGS[1..] {
        let size = cubin().len() as u64;
        for claim in [0, size - 1, size + 1, 1 << 31, u64::MAX] {
            let mut bytes = fatbin(*packing);
            bytes[CLAIM..][..8].copy_from_slice(&claim.to_le_bytes());
            let message = contents(&bytes).unwrap_err().to_string();
            assert!(
                message.contains(&format!("0x10 claims to unpack to {claim} bytes")),
                "{message}"
            );
        }
    }
}

#[test]
fn every_cut_is_an_error_and_no_flip_a_panic() {
    for (packing, _) in PACKINGS {
        let bytes = fatbin(packing);
        assert!((0..bytes.len()).all(|length| contents(&bytes[..length]).is_err()));
        let refused = (0..bytes.len()).filter(|&at| {
            let mut damaged = bytes.clone();
            damaged[at] ^= 0xff;
            contents(&damaged).is_err()
        });
        assert!(refused.count() > 40);
    }
}

#[test]
fn archives_name_their_members() {
    let mut archive = b"!<arch>\n".to_vec();
    for (name, data) in
        [("notes/", b"text".to_vec()), ("a/", fatbin(Packing::Lz4)), ("b/", cubin())]
    {
        archive.extend(format!("{name:<48}{:<10}`\n", data.len()).bytes().chain(data));
    }
    let binary = find(&archive).unwrap();
    let found = binary.fatbins.iter().map(|f| (binary.members[f.member.unwrap()], f.images.len()));
    assert_eq!(found.collect::<Vec<_>>(), [(&b"a"[..], 2), (b"b", 1)]);
    let message = find(&archive[..archive.len() - 1]).unwrap_err().to_string();
    assert!(message.starts_with("in member b:"), "{message}");
}
