"""The engine's tests that `pytest --backend jax` skips, each with its reason."""

LEFT_OUT = {
    "it is about the Numba back end's own passes, threads or cache": [
        "test_cache.py",
        "test_passes.py",
        "test_sleep.py",
        "test_a_fault_of_the_compiler_in_mid_run_leaves_whole_steps",
        "test_short_and_long_runs_in_turn_keep_a_machine_each",
        "test_threads_do_not_change_the_noise",
        "test_random_models_agree_with_numpy_and_reach_every_pass_and_kernel",
    ],
    "it needs Python for a function, which this back end refuses": [
        "test_a_function_of_the_whole_group_falls_back_visibly",
        "test_a_function_follows_a_view_of_a_state_variable",
        "test_a_function_sees_a_global_that_a_fallback_changes",
        "test_a_function_that_needs_whole_arrays_falls_back",
        "test_a_loop_on_the_argument_runs_element_by_element",
        "test_what_falls_back_runs_on_the_target_that_brian2_would_choose",
    ],
    "the order of its synapses matters, which this back end refuses": [
        "test_generators_custom_events_and_repeated_targets",
    ],
    "it asks for the last digits of the Numba back end's functions, or of its order of summing": [
        "test_elementary_functions_are_within_three_units_in_the_last_place",
        "test_special_values_are_as_in_numpy",
        "test_a_burst_with_a_few_long_delays_takes_room_only_where_it_lands",
    ],
    "XLA rounds denormal numbers to zero on a CPU": ["test_a_long_decay_stays_above_zero"],
    "it hides the call stack, in which the engine looks for the caller's names": [
        "test_without_its_network_an_object_raises",
    ],
}


def reason_to_leave_out(item):
    names = {item.path.name, item.originalname, item.name}
    return next((reason for reason, tests in LEFT_OUT.items() if names & set(tests)), None)
