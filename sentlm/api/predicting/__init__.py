"""Using a sweep's winner: choosing its run, getting its weights, and labelling new text with them."""
