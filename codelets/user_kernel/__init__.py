"""Makes a codelet of the user's own function: `my_kernels.py:blur`.

The file needs nothing of ours. Beside `blur` it may define:

    blur_setup(size=512)        returns the arguments; its defaults declare the parameters
    blur_flops(size)            FLOPs of one call, from any of the parameters; or a number
    blur_check(result, *args)   raises or returns False if wrong; may return the relative error
    blur_choices                {parameter: values}, for `tune`
"""
