def work(size, rate, seed):
    return {"dev": size - abs(rate - 0.5) + seed / 10, "test": size + seed / 10}
