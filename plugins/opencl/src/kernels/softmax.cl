// The softmax of floats, and its logarithm.

KERNEL {
    JOIN_TEAM;
    float top = -INFINITY, sum = 0.0f;
    EACH_CELL top = fmax(top, load(INPUT, PLACE));
    top = TOGETHER(Reduce_Max, top);
    EACH_CELL sum += exp((load(INPUT, PLACE) - top) * BETA);
    sum = TOGETHER(Reduce_Sum, sum);
    if (writes) EACH_CELL {
        float exponent = (load(INPUT, PLACE) - top) * BETA;
        FINISH(PLACE, LOGARITHM ? exponent - log(sum) : exp(exponent) / sum);
    }
}
