// Functions of one or two elements, a and b, and of two constants, p and q.

enum Formula {
    COPY,
    CONSTANT,
    SCALE,
    SCALE_SECOND,
    WEIGHTED_SUM,
    PRODUCT,
    QUOTIENT,
    POWER,
    CONSTANT_POWER,
    MAXIMUM,
    MINIMUM,
    RELU_GRADIENT,
    CLIP_GRADIENT,
    LEAKY_RELU,
    LEAKY_RELU_GRADIENT,
    SIGMOID,
    SIGMOID_GRADIENT,
    TANH,
    TANH_GRADIENT,
    ABS,
    ABS_GRADIENT,
    EXP,
    LOG,
    SQRT,
    LIMIT_NORM,
    LESS,
    LESS_OR_EQUAL,
    EQUAL,
    UNEQUAL,
};

__device__ inline float sign_of(float x) { return x > 0 ? 1 : x < 0 ? -1 : x; }

#define FORMULA(name, expression) \
    case name: return each([=](float a, float b) -> float { return expression; }, first, second)

__device__ inline float4 evaluate(int formula, float4 first, float4 second, float p, float q) {
    if (formula == CONSTANT_POWER) second = splat(p), formula = POWER;
    switch (formula) {
        FORMULA(CONSTANT, p);
        FORMULA(SCALE, a * p);
        FORMULA(SCALE_SECOND, b * p);
        FORMULA(WEIGHTED_SUM, a * p + b * q);
        FORMULA(PRODUCT, a * b * p);
        FORMULA(QUOTIENT, a / b);
        FORMULA(POWER, powf(a, b));
        FORMULA(MAXIMUM, larger(a, b));
        FORMULA(MINIMUM, -larger(-a, -b));
        FORMULA(RELU_GRADIENT, a > 0 ? b : 0);
        FORMULA(CLIP_GRADIENT, a > p && a < q ? b : 0);
        FORMULA(LEAKY_RELU, a < 0 ? a * p : a);
        FORMULA(LEAKY_RELU_GRADIENT, a > 0 || (a == 0 && p != 0) ? b : b * p);
        FORMULA(SIGMOID, 1 / (1 + expf(-a)));
        FORMULA(SIGMOID_GRADIENT, b * a * (1 - a));
        FORMULA(TANH, tanhf(a));
        FORMULA(TANH_GRADIENT, b * (1 - a * a));
        FORMULA(ABS, fabsf(a));
        FORMULA(ABS_GRADIENT, b * sign_of(a) * p);
        FORMULA(EXP, expf(a));
        FORMULA(LOG, logf(a));
        FORMULA(SQRT, sqrtf(a));
        FORMULA(LIMIT_NORM, b > p ? a * (p / b) : a);
        FORMULA(LESS, a < b);
        FORMULA(LESS_OR_EQUAL, a <= b);
        FORMULA(EQUAL, a == b);
        FORMULA(UNEQUAL, a != b);
    }
    return first;
}
