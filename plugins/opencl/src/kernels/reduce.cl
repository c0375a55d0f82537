// Reductions along any axes.

KERNEL {
    JOIN_TEAM;
    VALUE total = FUNCTION == Reduce_Max ? LEAST : FUNCTION == Reduce_Min ? GREATEST : FUNCTION == Reduce_Product;
    EACH_CELL total = combine(FUNCTION, total, load(INPUT, PLACE));
    total = TOGETHER(FUNCTION, total);
#ifdef RULE
    total = clamp_long(rescale(Rounding_Double, RULE, total - (long)LENGTH * ZERO_POINT) + OUTPUT_ZERO_POINT, BOUNDS);
#else
    if (FUNCTION == Reduce_Mean) total /= LENGTH;
#endif
    if (writes && lane == 0) FINISH(row, total);
}
