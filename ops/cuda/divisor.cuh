// Division of numbers below 2^31 by a multiplication.
struct Divisor {
    unsigned value, multiplier, shift;
};

__device__ inline int divide(unsigned n, const Divisor& by) {
    return (__umulhi(n, by.multiplier) + n) >> by.shift;
}

// Takes the lowest digit off a number, and gives it.
__device__ inline int pop_digit(int& number, const Divisor& base) {
    const int rest = divide(number, base), digit = number - rest * base.value;
    number = rest;
    return digit;
}
