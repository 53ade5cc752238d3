def work(size, rate, seed):
    luck = seed / 10
    return {"dev": size - abs(rate - 0.5) + luck, "test": size + luck}
