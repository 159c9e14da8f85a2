//! Which files each step reads, and so which steps must come before it.

use std::collections::{BTreeSet, HashMap};

use super::step::{Step, Tool, file_name};

pub struct Node {
    /// What earlier steps wrote for it.
    pub inputs: BTreeSet<String>,
    /// The other words that may name a file: its sources.
    pub sources: BTreeSet<String>,
    pub after: BTreeSet<usize>,
}

/// Whether a step does something that no file shows, as the program does under `-run`.
pub fn is_opaque(step: &Step) -> bool {
    !matches!(step.tool, Tool::Warpsmith(_)) && step.outputs().is_empty()
}

pub fn nodes(steps: &[Step]) -> Vec<Node> {
    let includes: HashMap<&str, &str> = steps.iter().filter_map(Step::inclusion).collect();
    let (mut writers, mut by_name) = (HashMap::<&str, usize>::new(), HashMap::new());
    let mut nodes: Vec<Node> = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        let outputs = step.outputs();
        let (mut inputs, mut sources) = (BTreeSet::new(), BTreeSet::new());
        // These two name a file that only the host compiler will read.
        let named_only = step.inclusion().map(|(_, included)| included);
        for word in step.mentions().filter(|it| !outputs.contains(it) && Some(*it) != named_only) {
            let mut path = writers.contains_key(word).then_some(word);
            sources.extend((path.is_none() && !word.starts_with('-')).then(|| word.to_owned()));
            while let Some(found) = path.filter(|&found| inputs.insert(found.to_owned())) {
                path = includes.get(found).and_then(|name| by_name.get(file_name(name))).copied();
            }
        }
        let touched = inputs.iter().map(String::as_str).chain(outputs.iter().copied());
        let mut after: BTreeSet<_> =
            touched.filter_map(|path| writers.get(path).copied()).collect();
        if is_opaque(step) {
            after.extend(0..index);
        }
        for path in outputs {
            writers.insert(path, index);
            by_name.insert(file_name(path), path);
        }
        nodes.push(Node { inputs, sources, after });
    }
    nodes
}

/// For each step, whether it waits, however indirectly, for one that writes any of `files`.
pub fn downstream(steps: &[Step], nodes: &[Node], files: &[String]) -> Vec<bool> {
    let writes =
        |index: usize| steps[index].outputs().iter().any(|&it| files.iter().any(|f| f == it));
    let mut marks: Vec<bool> = Vec::new();
    for (step, node) in steps.iter().zip(nodes) {
        let reads = files.iter().any(|file| node.inputs.contains(file));
        let follows = |&earlier: &usize| marks[earlier] || is_opaque(step) && writes(earlier);
        marks.push(reads || node.after.iter().any(follows));
    }
    marks
}
