// Transposes, slices and broadcasts, and one input's share of a concatenation.

KERNEL {
    int index = get_global_id(0);
    if (index < ITEMS) FINISH(locate(TARGET, index), load(INPUT, locate(SOURCE, index)));
}
