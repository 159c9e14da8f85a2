//! The kernels for `mma`, `wmma` and `wgmma`. Where it can, a second product adds to the first.
//!
//! Options of `wmma`: the `space` of the matrices, the bytes of `padding` after each of their lines,
//! and the layout of the `sums`. Of `wgmma`: where `a` is, the `swizzle`, which factors to `transpose`
//! and to `negate`, and the operand that says whether to `keep` the accumulator.

use ptx::Type;

use super::TensorForm;
use super::data::Contents::{Elements, Metadata};
use super::scene::Scene;

const WMMA_MATRIX_BYTES: usize = 4096;

struct Product<'f> {
    form: &'f TensorForm,
    scene: Scene,
    shape: &'f str,
    /// M, N and K.
    size: [usize; 3],
    /// Of D, A, B and C.
    types: [Type; 4],
    is_sparse: bool,
}

pub fn scene(form: &TensorForm) -> Scene {
    let shape = form.words().find(|word| word.starts_with('m') && word.contains('k')).unwrap_or("");
    let mut numbers = shape.split(['m', 'n', 'k']).filter_map(|digits| digits.parse().ok());
    let size = [(); 3].map(|()| numbers.next().expect("a product has a shape"));
    let types = match form.words().filter_map(Type::from_name).collect::<Vec<_>>()[..] {
        [d, c] => [d, Type::F16, Type::F16, c],
        [d, a, b] => [d, a, b, d],
        [d, a, b, c] => [d, a, b, c],
        _ => panic!("a product has two to four types: {}", form.text),
    };
    let scene = Scene::new(form, if form.has("wgmma") { 128 } else { 32 });
    let is_sparse = form.words().any(|word| word.starts_with("sp"));
    let mut product = Product { form, scene, shape, size, types, is_sparse };
    match form.words().next() {
        Some("mma") => product.mma(),
        Some("wmma") => product.wmma(),
        _ => product.wgmma(),
    }
    product.scene
}

fn register_bits(ty: Type) -> usize {
    ty.bits().max(32) as usize
}

impl Product<'_> {
    fn emit(&mut self, statement: &str) {
        self.scene.body += statement;
        self.scene.body += "\n    ";
    }

    /// Declares the registers of a fragment, and gives them as a vector.
    fn declare(&mut self, name: char, ty: Type, count: usize) -> String {
        self.emit(&format!(".reg .b{} {name}<{count}>;", register_bits(ty)));
        let names: Vec<_> = (0..count).map(|index| format!("{name}{index}")).collect();
        format!("{{{}}}", names.join(", "))
    }

    /// The registers that each of `threads` needs for its share of these elements.
    fn count(ty: Type, elements: usize, threads: usize) -> usize {
        (elements * ty.bits() as usize / threads / register_bits(ty)).max(1)
    }

    fn load(&mut self, name: char, ty: Type, count: usize) -> String {
        let (bits, vector) = (register_bits(ty), self.declare(name, ty, count));
        let row = bits / 8 * self.scene.threads;
        let offset = self.scene.supply(Elements(ty), count * row);
        self.emit(&format!("mad.wide.u32 %d0, %t, {}, %in;", bits / 8));
        for index in 0..count {
            self.emit(&format!("ld.global.b{bits} {name}{index}, [%d0+{}];", offset + index * row));
        }
        vector
    }

    fn store(&mut self, name: char, count: usize) {
        let bits = register_bits(self.types[0]);
        let row = bits / 8 * self.scene.threads;
        self.scene.output.1 = count * row;
        self.emit(&format!("mad.wide.u32 %d0, %t, {}, %out;", bits / 8));
        for index in 0..count {
            self.emit(&format!("st.global.b{bits} [%d0+{}], {name}{index};", index * row));
        }
    }

    /// The operands that a sparse A adds, with the first selector and with the last.
    fn sparsity(&mut self) -> [String; 2] {
        if !self.is_sparse {
            return Default::default();
        }
        let (ty, depth) = (self.types[1], self.size[2]);
        let offset = self.scene.supply(Metadata(ty), 4 * self.scene.threads);
        self.emit(&format!("mad.wide.u32 %d0, %t, 4, %in; ld.global.b32 %x, [%d0+{offset}];"));
        let described = match ty.bits() {
            32 => 32,
            4 => 128,
            _ => 64,
        };
        [0, (described / depth).max(1) - 1].map(|selector| format!(", %x, {selector}"))
    }

    fn mma(&mut self) {
        let ([m, n, k], [d, a, b, c], mnemonic) = (self.size, self.types, self.form.body());
        let threads = if m == 8 && a == Type::F16 { 8 } else { 32 };
        let stored = k >> u8::from(self.is_sparse);
        let a = self.load('a', a, Self::count(a, m * stored, threads));
        let b = self.load('b', b, Self::count(b, k * n, threads));
        let (chains, results) = (c == d, Self::count(d, m * n, threads));
        let c = self.load('c', c, Self::count(c, m * n, threads));
        let (d, [first, last]) = (self.declare('d', d, results), self.sparsity());
        self.emit(&format!("*{mnemonic} {d}, {a}, {b}, {c}{first};"));
        if chains {
            self.emit(&format!("{mnemonic} {d}, {a}, {b}, {d}{last};"));
        }
        self.store('d', results);
    }

    fn wmma(&mut self) {
        let ([m, n, k], form) = (self.size, self.form);
        let sums = form.option("sums").unwrap_or("row");
        let mut layouts = form.words().filter(|word| ["row", "col"].contains(word));
        let (space, source, target) = match form.option("space") {
            Some("shared") => (".shared", "%s", "%s"),
            Some("generic") => ("", "%in", "%out"),
            _ => (".global", "%in", "%out"),
        };
        let (mut fragments, mut store) = (Vec::new(), String::new());
        let sizes = [('d', m, n), ('a', m, k), ('b', k, n), ('c', m, n)];
        for ((name, rows, columns), ty) in sizes.into_iter().zip(self.types) {
            let is_factor = name < 'c';
            let layout = if is_factor { layouts.next().unwrap_or("") } else { sums };
            let count =
                if is_factor && ty == Type::F16 { 8 } else { Self::count(ty, rows * columns, 32) };
            let fragment = self.declare(name, ty, count);
            let line = if layout == "row" { columns } else { rows };
            let stride =
                form.number("padding").map(|bytes: usize| line + 8 * bytes / ty.bits() as usize);
            let stride = stride.map(|elements| format!(", {elements}")).unwrap_or_default();
            let words = format!("{name}.sync.aligned.{layout}.{}{space}.{}", self.shape, ty.name());
            let offset = self.scene.supply(Elements(ty), WMMA_MATRIX_BYTES);
            match name {
                'd' => store = format!("*wmma.store.{words} [{target}], {fragment}{stride};"),
                _ => self
                    .emit(&format!("*wmma.load.{words} {fragment}, [{source}+{offset}]{stride};")),
            }
            fragments.push(fragment);
        }
        self.emit(&format!("*{} {};", form.body(), fragments.join(", ")));
        self.emit(&store);
        self.scene.output.1 = WMMA_MATRIX_BYTES;
        if space == ".shared" {
            (self.scene.shared_bytes, self.scene.reports_shared) = (4 * WMMA_MATRIX_BYTES, true);
        }
    }

    /// Puts a matrix of so many rows in shared memory, and its descriptor in `register`.
    fn describe(&mut self, register: &str, ty: Type, rows: usize, is_transposed: bool) {
        let swizzle: u64 = self.form.number("swizzle").unwrap_or(0);
        let (leading, stride) = match swizzle {
            0 => (128, 1024),
            _ if is_transposed => (32 * swizzle, 8 * swizzle),
            _ => (8 * swizzle, 1024),
        };
        // Kernels step along K within the widest pattern.
        let skipped = if swizzle == 128 && !is_transposed { 64 } else { 0 };
        let start = self.scene.supply(Elements(ty), 128 * rows);
        self.scene.shared_bytes = start + 128 * rows;
        let mode = [0, 128, 64, 32].iter().position(|&bytes| bytes == swizzle).unwrap_or(0) as u64;
        let fields = mode << 62 | stride >> 4 << 32 | leading >> 4 << 16;
        self.emit(&format!(
            ".reg .b64 {register}; add.u32 %y, %s, {}; bfe.u32 %y, %y, 4, 14;
    cvt.u64.u32 {register}, %y; or.b64 {register}, {register}, {fields:#x};",
            start + skipped
        ));
    }

    fn wgmma(&mut self) {
        let ([m, n, _], [d, a, b, _], form) = (self.size, self.types, self.form);
        let is_in = |option, name| form.option(option).is_some_and(|list| list.contains(name));
        let in_registers = form.option("a") == Some("registers");
        self.describe("%b", b, n, is_in("transpose", 'b'));
        let mut options = Vec::new();
        if a.is_float() {
            options
                .extend(['a', 'b'].map(|name| if is_in("negate", name) { ", -1" } else { ", 1" }));
        }
        if a.bits() == 16 {
            let flags = ['a', 'b'].map(|name| if is_in("transpose", name) { ", 1" } else { ", 0" });
            options.extend(&flags[usize::from(in_registers)..]);
        }
        let a = if in_registers {
            self.load('a', a, 4)
        } else {
            self.describe("%a", a, m, is_in("transpose", 'a'));
            "%a".to_owned()
        };
        let (results, options) = (Self::count(d, m * n, 128), options.concat());
        let (d, [first, last]) = (self.load('d', d, results), self.sparsity());
        let (mnemonic, keep) = (form.body(), form.option("keep").unwrap_or("1"));
        self.emit(&format!(
            "*wgmma.fence.sync.aligned;
    *{mnemonic} {d}, {a}, %b{first}, {keep}{options};
    {mnemonic} {d}, {a}, %b{last}, 1{options};
    *wgmma.commit_group.sync.aligned; *wgmma.wait_group.sync.aligned 0;"
        ));
        self.store('d', results);
    }
}
