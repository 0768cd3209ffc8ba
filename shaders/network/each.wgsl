// each: one thread for each index, for kernels that supply `visit` and test the index themselves.

@compute @workgroup_size(EACH_THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = enter(group) * EACH_THREADS + thread;
    if now.rows > 0u {
        visit(index);
    }
}
