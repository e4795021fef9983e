function multiply!(c, a, b)
    for j in axes(b, 2)
        for k in axes(a, 2)
            @inbounds @simd for i in axes(a, 1)
                c[i, j] += a[i, k] * b[k, j]
            end
        end
    end
end

function stencil!(u, v)
    for j in 2:size(u, 2)-1
        for i in 2:size(u, 1)-1
            u[i, j] = 0.25 * (v[i-1, j] + v[i+1, j] + v[i, j-1] + v[i, j+1])
        end
    end
end

roots!(u, v) = (u .= sqrt.(abs.(v)) .+ 1)

a, b, c = rand(400, 400), rand(400, 400), zeros(400, 400)
for round in 1:150
    multiply!(c, a, b)
    for step in 1:20
        stencil!(c, a)
        roots!(c, a)
        sum(c)
    end
end
