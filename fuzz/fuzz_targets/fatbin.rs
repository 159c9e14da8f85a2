//! Any bytes must give images or an error, and a copy of a fatbin must hold the same images.

#![no_main]

use fatbin::{Format, Packing, Writer};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(binary) = fatbin::find(bytes) else { return };
    for image in binary.images() {
        let Ok(contents) = image.contents() else { continue };
        assert!(fatbin::ptx_kernels(&contents).all(|(_, place)| place.end <= contents.len()));
        let mut writer = Writer::default();
        if writer.copy(image, Some(Packing::Lz4)).is_ok() && binary.format == Format::Fatbin {
            let copy = writer.finish();
            let copy = fatbin::find(&copy).unwrap();
            let again = copy.images().next().unwrap();
            assert_eq!((again.kind, again.arch), (image.kind, image.arch));
            // A plain payload is padded with zeros.
            assert!(again.contents().unwrap().starts_with(&contents));
        }
    }
});
