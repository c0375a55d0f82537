// Local response normalization. For each axis, innermost first, `AXES` has its size and the box's reach back and on.

KERNEL {
    int index = get_global_id(0);
    if (index >= ITEMS) return;
    float squares = 0.0f;
    for (int member = 0; member < BOX; member++) {
        int place = index, stride = 1, rest = member;
        bool inside = true;
        for (int axis = 0; axis < RANK; axis++) {
            int3 reach = vload3(axis, AXES);
            int extent = reach.y + reach.z + 1, step = rest % extent - reach.y, cell = index / stride % reach.x + step;
            inside &= cell >= 0 && cell < reach.x;
            place += inside ? step * stride : 0;
            stride *= reach.x;
            rest /= extent;
        }
        float x = inside ? load(INPUT, place) : 0.0f;
        squares += x * x;
    }
    FINISH(index, load(INPUT, index) / pow(OFFSET + ALPHA * squares, BETA));
}
