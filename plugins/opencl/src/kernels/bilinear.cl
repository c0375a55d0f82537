// Bilinear resizing. For each of the output's rows and columns, a list has two input cells and their two weights.

KERNEL {
    int index = get_global_id(0);
    if (index >= ITEMS) return;
    int pixel = index / CHANNELS, line = pixel / WIDTH, start = line / HEIGHT * INPUT_IMAGE + index % CHANNELS;
    int4 rows = vload4(line % HEIGHT, DOWN), columns = vload4(pixel % WIDTH, ACROSS);
    VALUE a = load(INPUT, start + rows.x + columns.x), b = load(INPUT, start + rows.x + columns.y);
    VALUE c = load(INPUT, start + rows.y + columns.x), d = load(INPUT, start + rows.y + columns.y);
    float2 y = as_float2(rows.zw), x = as_float2(columns.zw);
#if FLOATS
    FINISH(index, (a * x.s0 + b * x.s1) * y.s0 + (c * x.s0 + d * x.s1) * y.s1);
#else
    long blend;
    if (IN_FLOATS) {
        blend = convert_uchar_sat(a * y.s0 * x.s0 + c * y.s1 * x.s0 + b * y.s0 * x.s1 + d * y.s1 * x.s1 + 0.5f);
    } else {
        blend = (a * columns.z + b * columns.w) * rows.z + (c * columns.z + d * columns.w) * rows.w;
        blend = (blend + (blend < 0 ? -(1 << 19) : 1 << 19)) / (1 << 20);
    }
    FINISH(index, blend);
#endif
}
