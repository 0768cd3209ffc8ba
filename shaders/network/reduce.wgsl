// reduce: the sum over a workgroup of 32 threads, in a fixed order. Every thread must call it.

const_assert ROW_THREADS == 32u;

var<workgroup> partial: array<f32, ROW_THREADS>;

fn four(first: u32) -> vec4f {
    return vec4f(partial[first], partial[first + 1u], partial[first + 2u], partial[first + 3u]);
}

fn reduce(thread: u32, value: f32) -> f32 {
    partial[thread] = value;
    workgroupBarrier();
    let sums = ((four(0u) + four(4u)) + (four(8u) + four(12u))) + ((four(16u) + four(20u)) + (four(24u) + four(28u)));
    workgroupBarrier();
    return (sums.x + sums.y) + (sums.z + sums.w);
}
