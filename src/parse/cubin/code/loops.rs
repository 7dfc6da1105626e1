//! Which instructions lie on a cycle. To lie between a backward branch and its target is not enough,
//! since compilers put rare paths at the end, and jump back from there.

/// An instruction. Those between two nodes only lead on to the next.
pub(super) struct Node {
    pub offset: u32,
    pub jump: Option<u32>,
    /// Whether the next instruction can follow it.
    pub goes_on: bool,
}

const UNSEEN: usize = usize::MAX;
const SETTLED: usize = usize::MAX - 1;

/// `nodes` are in the order of their offsets. This is the path-based search for strong components.
pub(super) fn on_cycles(nodes: &[Node]) -> Vec<bool> {
    let mut is_on_cycle = vec![false; nodes.len()];
    if nodes.iter().all(|node| node.jump.is_none_or(|to| to >= node.offset)) {
        return is_on_cycle;
    }
    let successor = |index: usize, which: usize| match which {
        0 => nodes[index].goes_on.then_some(index + 1),
        _ => nodes[index].jump.map(|to| nodes.partition_point(|node| node.offset < to)),
    };
    // Each node's place in `open`, which has those whose component is not yet known.
    let mut places = vec![UNSEEN; nodes.len()];
    let mut open = Vec::new();
    let mut starts = Vec::new();
    let mut path = Vec::new();
    for root in 0..nodes.len() {
        path.extend((places[root] == UNSEEN).then_some((root, 0)));
        while let Some((index, which)) = path.pop() {
            if which == 0 {
                places[index] = open.len();
                starts.push(open.len());
                open.push(index);
            }
            if which < 2 {
                path.push((index, which + 1));
                match successor(index, which).and_then(|next| Some((next, *places.get(next)?))) {
                    Some((next, UNSEEN)) => path.push((next, 0)),
                    Some((_, place)) => while starts.pop_if(|start| *start > place).is_some() {},
                    None => {}
                }
            } else if let Some(start) = starts.pop_if(|start| *start == places[index]) {
                let is_cycle = open.len() - start > 1;
                for member in open.drain(start..) {
                    places[member] = SETTLED;
                    is_on_cycle[member] = is_cycle;
                }
            }
        }
    }
    is_on_cycle
}
