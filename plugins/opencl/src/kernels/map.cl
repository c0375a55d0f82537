// A chain of elementwise nodes with no other node before it.

KERNEL {
    int index = get_global_id(0);
    if (index < ITEMS) FINISH(index, 0);
}
