//! A directed graph on small numbers, with the two walks that call graphs need. Both are linear.

/// Each node's successors.
#[derive(Clone, Debug, Default)]
pub struct Graph(pub Vec<Vec<usize>>);

impl Graph {
    #[must_use]
    pub fn reversed(&self) -> Graph {
        let mut reversed = vec![Vec::new(); self.0.len()];
        for (node, successors) in self.0.iter().enumerate() {
            successors.iter().for_each(|&successor| reversed[successor].push(node));
        }
        Graph(reversed)
    }

    /// Gives each node the mark of the first seed that leads to it.
    pub fn spread<T: Copy>(&self, seeds: impl IntoIterator<Item = (usize, T)>) -> Vec<Option<T>> {
        let mut marks = vec![None; self.0.len()];
        let mut stack = Vec::new();
        for (seed, mark) in seeds {
            stack.push(seed);
            while let Some(node) = stack.pop() {
                if marks[node].is_none() {
                    marks[node] = Some(mark);
                    stack.extend(&self.0[node]);
                }
            }
        }
        marks
    }

    /// The nodes that `roots` lead to. Each comes after its successors, except on one edge of
    /// every cycle.
    pub fn postorder(&self, roots: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut seen = vec![false; self.0.len()];
        let (mut order, mut path) = (Vec::new(), Vec::new());
        for root in roots {
            if !std::mem::replace(&mut seen[root], true) {
                path.push((root, self.0[root].iter()));
            }
            while let Some((node, successors)) = path.last_mut() {
                match successors.find(|&&next| !std::mem::replace(&mut seen[next], true)) {
                    Some(&next) => path.push((next, self.0[next].iter())),
                    None => {
                        order.push(*node);
                        path.pop();
                    }
                }
            }
        }
        order
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn walks_cross_cycles() {
        let graph = Graph(vec![vec![1], vec![2, 3], vec![1], vec![], vec![3]]);
        assert_eq!(graph.postorder([0, 4]), [2, 3, 1, 0, 4]);
        let marks = graph.reversed().spread([(2, 'a'), (3, 'b')]);
        assert_eq!(marks, ['a', 'a', 'a', 'b', 'b'].map(Some));
    }
}
