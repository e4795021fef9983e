import pytest

from profile_codelet.profiler.objfile.names import names_of


@pytest.mark.parametrize(
    ("symbol", "short"),
    [
        ("f", "f"),
        ("main.Grid.Smooth", "main.Grid.Smooth"),
        ("main.Grid.Smooth.cold", "main.Grid.Smooth"),
        ("main.main.func1.2", "main.main.func1.2"),
        ("nested.3", "nested"),
        ("f.lto_priv.0.part.0", "f"),
        ("f.__uniq.1234.llvm.99", "f"),
        ("axpy.avx2", "axpy.avx2"),
        ("_Z4axpyv.default.1", "axpy.default.1"),
        ("_Z7producePZ7produceiE17_Z7producei.Frame.actor", "produce"),
        ("_Z7producei.resume", "produce"),
        ("nchw_multiply.6x4", "nchw_multiply"),
        ("nchw_multiply_dots.1x5", "nchw_multiply_dots"),
        ("cache_block_conv_bp.4x3dot.constprop.0", "cache_block_conv_bp"),
        ("gemm.6x4", "gemm.6x4"),
        ("_Z", "_Z"),
        ("solve.constprop.0.isra.0", "solve"),
        ("_Z5solvei._omp_fn.2", "solve [OpenMP region 2]"),
        ("__mesh_MOD_refine._omp_fn.0", "mesh::refine [OpenMP region 0]"),
        ("_QMmeshPrefine", "mesh::refine"),
        ("_ZNSt6vectorIiSaIiEE9push_backEOi", "std::vector::push_back"),
        ("_ZN12_GLOBAL__N_14stepEv", "step"),
        ("_Zor1AS_", "operator|"),
        ("_ZlsIiEvR1AT_", "operator<<"),
        ("_ZNK4GridclEii", "Grid::operator()"),
        ("_ZZ4mainENKUliE_clEi", "main::{lambda}"),
        ("_Znwm@plt", "operator new@plt"),
        ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
        ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
    ],
)
def test_short_names(symbol, short):
    assert names_of(symbol).short == short
