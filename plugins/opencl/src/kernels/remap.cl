// Padding and nearest resizing. For each axis, innermost first, `CELLS` has its size, and then for each of the output's
// cells what it adds to the place in the input, or -1 where it is filled.

KERNEL {
    int index = get_global_id(0);
    if (index >= ITEMS) return;
    List cells = CELLS;
    int place = 0, rest = index;
    bool filled = false;
    for (int axis = 0; axis < RANK; axis++) {
        int size = cells[0], step = cells[1 + rest % size];
        filled |= step < 0;
        place += step;
        rest /= size;
        cells += 1 + size;
    }
    FINISH(index, filled ? FILL : load(INPUT, place));
}
