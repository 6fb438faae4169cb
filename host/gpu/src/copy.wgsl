// Copies pieces of one buffer into another. Only integer operations are used, since GPUs differ in
// how they treat subnormals and NaNs.

// In bytes, or for `widen` in elements.
struct Piece {
    src: u32,
    dst: u32,
    len: u32,
}

struct Plan {
    count: u32,
    // The invocations that share a piece. They take its words in turn, so neighbours touch neighbours.
    lanes: u32,
    pieces: array<Piece>,
}

@group(0) @binding(0) var<storage, read> plan: Plan;
@group(0) @binding(1) var<storage, read> source: array<u32>;
// One buffer, seen in two ways. No kernel uses both.
@group(0) @binding(2) var<storage, read_write> words: array<u32>;
@group(0) @binding(2) var<storage, read_write> shared_words: array<atomic<u32>>;

const GROUP = 64u;

// For pieces of whole words.
@compute @workgroup_size(GROUP)
fn copy_words(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    for (var lane = id.x; lane < plan.count * plan.lanes; lane += groups.x * GROUP) {
        let piece = plan.pieces[lane / plan.lanes];
        for (var at = lane % plan.lanes; at < piece.len / 4; at += plan.lanes) {
            words[piece.dst / 4 + at] = source[piece.src / 4 + at];
        }
    }
}

// For any pieces. Several may end in one word, so each changes only its own bytes of it.
@compute @workgroup_size(GROUP)
fn copy_bytes(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    for (var lane = id.x; lane < plan.count * plan.lanes; lane += groups.x * GROUP) {
        let piece = plan.pieces[lane / plan.lanes];
        let end = piece.dst + piece.len;
        for (var word = piece.dst / 4 + lane % plan.lanes; word * 4 < end; word += plan.lanes) {
            let start = max(word * 4, piece.dst);
            let count = min(word * 4 + 4, end) - start;
            let bytes = read_bytes(piece.src + start - piece.dst, count);
            if count == 4 {
                atomicStore(&shared_words[word], bytes);
            } else {
                let shift = start % 4 * 8;
                let mask = ((1u << (count * 8)) - 1) << shift;
                atomicAnd(&shared_words[word], ~mask);
                atomicOr(&shared_words[word], (bytes << shift) & mask);
            }
        }
    }
}

// From float16 to float32.
@compute @workgroup_size(GROUP)
fn widen(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    for (var lane = id.x; lane < plan.count * plan.lanes; lane += groups.x * GROUP) {
        let piece = plan.pieces[lane / plan.lanes];
        for (var at = lane % plan.lanes; at < piece.len; at += plan.lanes) {
            let bits = read_bytes((piece.src + at) * 2, 2);
            words[piece.dst + at] = ((bits & 0x8000) << 16) | widened_magnitude(bits & 0x7fff);
        }
    }
}

// The `count` bytes from `start` on, as the low bytes of a word. The others are arbitrary.
fn read_bytes(start: u32, count: u32) -> u32 {
    let skipped = start % 4;
    var bytes = source[start / 4] >> (skipped * 8);
    if skipped + count > 4 {
        bytes |= source[start / 4 + 1] << (32 - skipped * 8);
    }
    return bytes;
}

fn widened_magnitude(bits: u32) -> u32 {
    if bits >= 0x7c00 {
        return 0x7f800000 | (bits << 13);
    }
    if bits >= 0x400 {
        return (bits << 13) + (112u << 23);
    }
    if bits == 0 {
        return 0;
    }
    // A subnormal float16 is a normal float32, whose leading 1 is implied.
    let top = firstLeadingBit(bits);
    return ((top + 103) << 23) | ((bits << (23 - top)) & 0x7fffff);
}
