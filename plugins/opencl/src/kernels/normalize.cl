// LayerNorm, and without `CENTRED`, L2Normalize.

KERNEL {
    JOIN_TEAM;
    float mean = 0.0f, squares = 0.0f;
    if (CENTRED) EACH_CELL mean += load(INPUT, PLACE);
    mean = TOGETHER(Reduce_Sum, mean) / LENGTH;
    EACH_CELL {
        float distance = load(INPUT, PLACE) - mean;
        squares += distance * distance;
    }
    squares = TOGETHER(Reduce_Sum, squares);
    float divisor = CENTRED ? sqrt(squares / LENGTH + EPSILON) : max_float(EPSILON, sqrt(squares));
    if (writes) EACH_CELL {
        float x = (load(INPUT, PLACE) - mean) / divisor;
#ifdef SCALE
        x *= load(SCALE, cell);
#endif
#ifdef BIAS
        x += load(BIAS, cell);
#endif
        FINISH(PLACE, x);
    }
}
